"""add-model."""

from argparse import Namespace

from bakeoff.console import say
from bakeoff.errors import ConfigError
from bakeoff.project import dial, models, template


def add_model(arguments: Namespace) -> None:
    if arguments.gguf and (arguments.url or arguments.id):
        raise ConfigError("Give either --gguf, or --url and --id.")
    template.ensure()
    path = dial.new_file("model", arguments.name, replace=arguments.force)
    if arguments.gguf:
        values = models.embedded(arguments.gguf)
    else:
        values = models.served(arguments.url, arguments.id, arguments.server, arguments.key_env)
        say(f"{arguments.name} is '{values['id']}' on a server of kind {values['server']}.")
    models.add(path, values)
