"""The Python API: `forecast` for whole tables, and `Tracker` for one sounding at a time."""

lazy from xapp.api.batch import forecast
lazy from xapp.api.tracker import Tracker
lazy from xapp.prediction.site.offline import SiteModels
lazy from xapp.radio.forecasts import Forecasts
lazy from xapp.radio.measurements import Measurements

__all__ = ["Forecasts", "Measurements", "SiteModels", "Tracker", "forecast"]
