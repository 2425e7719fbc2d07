"""Typed settings: params.yaml, and the files under conf/."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
import msgspec.inspect
from msgspec import Meta

from bakeoff.errors import ConfigError, unknown

Readout = Literal["auto", "json", "logprobs", "systemone", "head"]
Policy = Literal["bust-prefix", "shared-prefix"]
Position = Literal["start", "middle", "end"]
TaskType = Literal["choice", "noul", "score"]
ModelKind = Literal["chat", "embedding", "tfidf", "cascade"]

KEY_ENV = "BAKEOFF_API_KEY"
MAX_OPTIONS = 1000
MAX_SAMPLE = 1_000_000
MAX_BACKGROUND_WORDS = 500_000
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
ALL_VARIANTS = "all"
# A YAML parser or Hydra reads these as something other than text.
YAML_WORDS = frozenset(("null", "true", "false", "yes", "no", "on", "off", "inf", "nan"))

Count = Annotated[int, Meta(ge=1)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RequestSettings(Settings, frozen=True):
    temperature: Annotated[float, Meta(ge=0, le=2)]
    max_output_tokens: Count
    corrective_retries: Annotated[int, Meta(ge=0, le=10)]
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)]
    warmups: Annotated[int, Meta(ge=0, le=100)]


class Params(Settings, frozen=True):
    """params.yaml, which is the one home of these values. Only a switch may be absent."""

    models: Annotated[list[str], Meta(min_length=1)]
    readouts: Annotated[list[Readout], Meta(min_length=1)]
    tasks: Annotated[list[str], Meta(min_length=1)]
    background: str
    background_words: Annotated[
        list[Annotated[int, Meta(ge=0, le=MAX_BACKGROUND_WORDS)]], Meta(min_length=1)
    ]
    target_position: Position
    cache_policies: Annotated[list[Policy], Meta(min_length=1)]
    samples_per_task: Annotated[int, Meta(ge=1, le=MAX_SAMPLE)]
    seed: int
    trial: Count
    concurrency: Annotated[int, Meta(ge=1, le=256)]
    margin: Annotated[float, Meta(gt=0, lt=1)]
    min_accuracy: Annotated[float, Meta(gt=0, lt=1)] | None
    max_p95_ms: Annotated[float, Meta(gt=0)] | None
    target_accuracy: Annotated[float, Meta(ge=0.5, lt=1)]
    speed_models: list[str]
    speed_quick: bool
    speed_reps: Count
    request: RequestSettings
    learn: bool = False
    race: bool = False

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            values = getattr(self, key)
            if isinstance(values, list) and len(set(values)) < len(values):
                raise ValueError(f"{key} lists a value twice")


class Pin(Settings, frozen=True):
    """One file on the Hugging Face hub, fixed for good."""

    repo: str
    commit: Annotated[str, Meta(pattern="^[0-9a-f]{40}$")]
    path: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Checkpoint(Settings, frozen=True):
    """A safetensors checkpoint, converted to GGUF on first use."""

    repo: str
    commit: str
    files: dict[str, str]  # path: SHA-256
    quantization: Literal["Q4_0", "Q8_0", "F16"]

    def pins(self) -> list[Pin]:
        return [Pin(self.repo, self.commit, path, sha) for path, sha in self.files.items()]


class Onnx(Settings, frozen=True):
    """A sentence encoder, run by onnxruntime."""

    model: str | Pin
    tokenizer: str | Pin  # a tokenizer.json
    window: Annotated[int, Meta(ge=8)] = 256  # tokens embedded at a time
    pooling: Literal["mean", "cls"] = "mean"


class EngineSettings(Settings, frozen=True):
    context: Count = 8192  # tokens per request in flight
    threads: Count | None = None  # None: one per physical core
    batch: Count = 2048
    micro_batch: Count | None = None  # None: as the cache policy needs
    flash_attention: bool = True
    gpu: Literal["auto", "nvidia", "amd", "apple", "disabled"] = "auto"
    gpu_index: Annotated[int, Meta(ge=0)] | None = None


class Server(Settings, frozen=True):
    kind: str  # a row of the dialect table
    url: str | None = None
    key_env: str = KEY_ENV


class Model(Settings, frozen=True):
    name: str
    server: Server
    id: str | None = None  # the name that a server knows it by
    gguf: str | Pin | None = None
    checkpoint: Checkpoint | None = None
    engine: EngineSettings = EngineSettings()
    extra: dict[str, Any] = {}  # added to every request
    allow_thinking: bool = False
    embedding: bool = False  # a served model that is asked through /v1/embeddings
    onnx: Onnx | None = None
    prefix: str = ""  # put before every text that is embedded
    tfidf: bool = False
    cascade: list[str] = []  # the model that is asked first, and the one that gets the rest

    def __post_init__(self) -> None:
        sources = [self.gguf, self.checkpoint, self.onnx, self.tfidf, self.cascade]
        if self.embedded and sum(map(bool, sources)) != 1:
            raise ValueError(
                "an embedded model needs one of `gguf`, `checkpoint`, `onnx`, `tfidf` and `cascade`"
            )
        if not self.embedded and (self.onnx or self.tfidf or self.cascade):
            raise ValueError("a served model cannot have `onnx`, `tfidf` or `cascade`")
        if self.embedding and self.embedded and not self.onnx:
            raise ValueError("`embedding` is for a served model; an embedded encoder needs `onnx`")
        if self.cascade and (len(self.cascade) != 2 or len({self.name, *self.cascade}) != 3):
            raise ValueError("a cascade names two different models, and neither is itself")
        if not self.embedded and not (self.id and self.server.url):
            raise ValueError("a served model needs `id` and `url`")
        if taken := {"model", "messages", "stream", "state", "questions"} & set(self.extra):
            raise ValueError(f"`extra` may not set {', '.join(sorted(taken))}")

    @property
    def embedded(self) -> bool:
        return self.server.kind == "embedded"

    @property
    def kind(self) -> ModelKind:
        if self.cascade:
            return "cascade"
        if self.tfidf:
            return "tfidf"
        return "embedding" if self.embedding or self.onnx else "chat"

    @property
    def on_engine(self) -> bool:
        """Whether the embedded llama.cpp runs it."""
        return self.embedded and self.kind == "chat"


class Variant(Settings, frozen=True):
    """Another wording of a task. What it leaves out is the task's own."""

    question: Annotated[str, Meta(min_length=1)] | None = None
    options: dict[str, str] = {}  # label: description
    shots: Annotated[int, Meta(ge=0, le=100)] = 0  # examples a label, from the training rows


class Task(Settings, frozen=True):
    name: str
    type: TaskType
    question: Annotated[str, Meta(min_length=1)]  # {column} quotes a cell of the row
    file: str | Pin
    text: Annotated[list[str], Meta(min_length=1)]
    label: str
    options: list[str] | dict[str, str] = []  # in order; a mapping describes them
    codes: list[str] = []  # how the table spells each option, if not by its name
    id: str | None = None
    split: str | None = None  # ids go by row number, which suits only a file that never changes
    baseline: str | None = None
    balance: bool = False
    shuffle_options: bool = False
    skip_invalid: bool = False
    max_chars: Count | None = None
    encoding: str = "utf-8-sig"
    demo: bool = False
    train_share: Annotated[float, Meta(ge=0, lt=1)] = 0.5
    variants: dict[str, Variant] = {}
    miss_cost: dict[str, float] | Literal["balanced"] = {}

    def __post_init__(self) -> None:
        if self.type == "noul" and self.labels != ["no", "yes"]:
            raise ValueError("the options of a yes/no task can only describe `yes` and `no`")
        if not 2 <= len(self.labels) <= MAX_OPTIONS:
            raise ValueError(f"a task needs 2 to {MAX_OPTIONS} options, not {len(self.labels)}")
        if self.codes and len(self.codes) != len(self.labels):
            raise ValueError("`codes` needs one entry per option")
        if self.shuffle_options and self.type != "choice":
            raise ValueError("only the options of a choice can be shuffled")
        costs = self.miss_cost if isinstance(self.miss_cost, dict) else {}
        for label, cost in costs.items():
            self._check_label("miss_cost", label)
            if not 0 < cost < math.inf:
                raise ValueError(f"the miss_cost of '{label}' must be a positive number")
        for name, variant in self.variants.items():
            if not NAME.fullmatch(name) or name == ALL_VARIANTS or name.lower() in YAML_WORDS:
                raise ValueError(f"'{name}' cannot name a variant; use a word such as `short`")
            if variant == Variant():
                raise ValueError(f"variant {name} needs `question`, `options` or `shots`")
            for label in variant.options:
                self._check_label(f"variant {name}", label)

    def _check_label(self, where: str, label: str) -> None:
        if label not in self.labels:
            known = ", ".join(self.labels[:30]) + (", ..." if len(self.labels) > 30 else "")
            raise ValueError(f"{where} names '{label}', which is none of the labels ({known})")

    @property
    def labels(self) -> list[str]:
        return sorted({"no", "yes", *self.options}) if self.type == "noul" else list(self.options)

    @property
    def descriptions(self) -> dict[str, str]:
        described = self.options if isinstance(self.options, dict) else {}
        return {label: text for label, text in described.items() if text}


class Background(Settings, frozen=True):
    name: str
    file: str | Pin  # plain text, or a table if `column` is set
    column: str | None = None
    skip_rows: list[int] = []


S = TypeVar("S", bound=Settings)
_CHOICES = {
    "readouts": Readout,
    "cache_policies": Policy,
    "target_position": Position,
    "type": TaskType,
}


@functools.cache
def is_list(annotation: object) -> bool:
    """Whether a setting of this type takes several values."""
    found = msgspec.inspect.type_info(annotation)
    choices = found.types if isinstance(found, msgspec.inspect.UnionType) else [found]
    return any(isinstance(choice, msgspec.inspect.ListType) for choice in choices)


def parse(kind: type[S], values: Mapping[str, Any], where: str) -> S:
    """Check `values` against `kind`, and turn the first mistake into one sentence."""
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    settled = dict(values)
    for key, value in values.items():
        if key not in fields:
            raise unknown(f"key in {where}:", key, (name for name in fields if name != "name"))
        if isinstance(value, Mapping) and fields[key] in (RequestSettings, EngineSettings):
            settled[key] = parse(fields[key], value, f"{where} under {key}")
        if not isinstance(value, list | Mapping) and is_list(fields[key]):
            settled[key] = [] if value in (None, "") else [value]
        if choices := get_args(_CHOICES.get(key)):
            for item in value if isinstance(value, list) else [value]:
                if item not in choices:
                    raise unknown(f"value of {key} in {where}:", item, choices)
    try:
        return msgspec.convert(settled, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"Bad setting in {where}: {str(error).replace('`$.', '`')}.") from None


def check_name(kind: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise ConfigError(
            f"'{name}' cannot name a {kind}: start with a letter, and use at most 64 ASCII "
            "letters, digits, '_', '.' and '-'."
        )
