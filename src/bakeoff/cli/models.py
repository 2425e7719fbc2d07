"""add-model."""

from argparse import Namespace

from bakeoff.config import YAML_WORDS
from bakeoff.console import say
from bakeoff.errors import ConfigError
from bakeoff.project import dial, models, template


def add_model(arguments: Namespace) -> None:
    name = arguments.name
    is_served = any((arguments.url, arguments.id, arguments.key_env, arguments.embedding))
    if sum((is_served, bool(arguments.gguf), arguments.cascade is not None)) > 1:
        raise ConfigError(
            "Give one of --gguf, --cascade, and --url with --id; --embedding and --key-env are "
            "for a served model."
        )
    if name.lower() in YAML_WORDS:
        raise ConfigError(f"'{name}' cannot name a model, since YAML reads it as a value.")
    template.ensure()
    path = dial.new_file("model", name, replace=arguments.force)
    if arguments.gguf:
        values = models.embedded(arguments.gguf)
    elif arguments.cascade is not None:
        values = models.cascade(name, arguments.cascade)
    else:
        where = (arguments.url, arguments.id, arguments.server, arguments.key_env)
        values = models.served(*where, embedding=arguments.embedding)
        say(f"{name} is '{values['id']}' on a server of kind {values['server']}.")
    models.add(path, values)
