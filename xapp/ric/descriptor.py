"""The xApp descriptor, `config-file.json`: its settings and its messaging section."""

from importlib import metadata
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field

from xapp.control.policy import POLICY_TYPE_ID
from xapp.files.text import read_json_object
from xapp.ric.rmr import RmrType
from xapp.validation import Model

APP_NAME = "beam-xapp"
RX_MESSAGES = (
    RmrType.RIC_INDICATION,
    RmrType.RIC_CONTROL_ACK,
    RmrType.RIC_CONTROL_FAILURE,
    RmrType.A1_POLICY_REQ,
    RmrType.RIC_HEALTH_CHECK_REQ,
)
TX_MESSAGES = (
    RmrType.RIC_CONTROL_REQ,
    RmrType.A1_POLICY_RESP,
    RmrType.A1_POLICY_QUERY,
    RmrType.RIC_HEALTH_CHECK_RESP,
)
_PORT_SETTINGS = {"http": "http_port", "rmrdata": "rmr_port", "rmrroute": "route_port"}


class _DescriptorSection(Model):
    model_config = ConfigDict(extra="ignore")


class _Port(_DescriptorSection):
    name: str
    port: int


class _Messaging(_DescriptorSection):
    ports: tuple[_Port, ...] = ()


class Descriptor(_DescriptorSection):
    """The parts of a descriptor that concern the running xApp."""

    name: str = APP_NAME
    version: str = Field(default_factory=lambda: metadata.version(APP_NAME))
    messaging: _Messaging = _Messaging()
    controls: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read a descriptor, given its file or the directory that holds `config-file.json`."""
        file = path / "config-file.json" if path.is_dir() else path
        return cls.validate_input(read_json_object(file), str(file))

    def get_settings(self) -> dict[str, Any]:
        """Return the settings given by its name, its ports and its `controls`."""
        ports = {
            _PORT_SETTINGS[port.name]: port.port
            for port in self.messaging.ports
            if port.name in _PORT_SETTINGS
        }
        return {"instance": self.name, **ports, **self.controls}


def build_messaging(http_port: int, rmr_port: int, route_port: int) -> dict[str, Any]:
    """A descriptor's `messaging`, from which rtmgr derives our routes."""
    return {
        "ports": [
            {"name": "http", "container": APP_NAME, "port": http_port},
            {
                "name": "rmrdata",
                "container": APP_NAME,
                "port": rmr_port,
                "rxMessages": [message.name for message in RX_MESSAGES],
                "txMessages": [message.name for message in TX_MESSAGES],
                "policies": [POLICY_TYPE_ID],
            },
            {"name": "rmrroute", "container": APP_NAME, "port": route_port},
        ]
    }
