"""The xApp's process: it joins the controller to the RIC."""
