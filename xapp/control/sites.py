"""The controller's site models, one for each E2 node."""

from collections.abc import Container
from concurrent.futures import Executor

from xapp.control.settings import ControlSettings
from xapp.errors import MalformedError
from xapp.prediction.site.model import SiteModel, SiteStatus
from xapp.prediction.site.regression import import_scikit_learn
from xapp.prediction.site.storage import decode_site_models, encode_site_models


class NodeSites:
    """A model outlives its node's tracks, because a cell may be empty for hours."""

    def __init__(self, settings: ControlSettings, active_nodes: Container[str]) -> None:
        self.executor: Executor | None = None
        """Runs the training of models that are added later. Without it, training is inline."""
        self._settings = settings
        self._active_nodes = active_nodes
        self._models: dict[str, SiteModel] = {}

    def get_model(self, node: str) -> SiteModel | None:
        """Return a node's model, which may be new, or None if it cannot have one."""
        settings, models = self._settings, self._models
        if settings.site_model and node not in models:
            if len(models) >= settings.max_nodes:
                self.remove_model(next((n for n in models if n not in self._active_nodes), node))
            if len(models) < settings.max_nodes:
                models[node] = SiteModel(use_svr=settings.site_svr, executor=self.executor)
        return self._models.get(node)

    def warm_up_training(self) -> None:
        """Load all that training needs, by training the models now."""
        for model in self._models.values():
            model.finish_training()
            if model.use_svr:
                import_scikit_learn()

    def get_statuses(self) -> dict[str, SiteStatus]:
        return {node: model.get_status() for node, model in self._models.items()}

    def get_revision(self, node: str) -> int:
        """Return a number that changes when a node's model has been trained, and is 0 before."""
        return self._models[node].training_count if node in self._models else 0

    def remove_model(self, node: str) -> None:
        self._models.pop(node, None)

    def encode_model(self, node: str) -> bytes:
        return encode_site_models({node: self._models[node]})

    def restore_model(self, node: str, data: bytes) -> bool:
        """Adopt a stored model if it has seen more tracks than the node's own, and report that.

        Raises `MalformedError`.
        """
        stored = list(decode_site_models(data).values())
        if len(stored) != 1:
            raise MalformedError(f"expected the site model of one cell, got {len(stored)}")
        model = self.get_model(node)
        if model is None or model.get_status().tracks >= stored[0].get_status().tracks:
            return False
        model.restore(stored[0].predictors, stored[0].state[0])
        return True
