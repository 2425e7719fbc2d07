"""A sweep that ends in one results folder."""

import functools

from hydra._internal.core_plugins import basic_launcher, basic_sweeper
from hydra.core.override_parser.overrides_parser import OverridesParser


class Sweeper(basic_sweeper.BasicSweeper):
    def sweep(self, arguments: list[str]) -> None:
        # Imported late: Hydra loads every plugin at the start of every program.
        from bakeoff.stages import entry, infer, sweep

        assert self.config and self.hydra_context
        loader = self.hydra_context.config_loader
        parsed = OverridesParser.create(loader).parse_overrides(self._parse_config() + arguments)
        (overrides,) = self.split_arguments(parsed, None)
        plans = [entry.plan_of(loader.load_sweep_config(self.config, each)) for each in overrides]
        if isinstance(self.launcher, basic_launcher.BasicLauncher):
            infer.direct(plans)
        else:
            infer.direct(plans, functools.partial(sweep.launch, self.launcher))
