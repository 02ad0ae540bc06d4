"""The controller: it converts reports to controls, with no I/O and no clock."""
