"""E2AP traffic as a pcap file: recording it, and replaying it through the controller."""

lazy from xapp.recording.recorder import Recorder

__all__ = ["Recorder"]
