"""The xApp: forecasts each user's angle of arrival and steers the beam there."""
