"""Small file helpers that fail with a user's error, or not at all."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from marketplace.errors import InputError, described, explain
from marketplace.wording import escaped

M = TypeVar("M", bound=BaseModel)
_WHOLE = r"0|-?[1-9][0-9]{0,17}"
_LARGEST_YAML = 4 << 20  # bytes


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system names no file when a write fails halfway, and the user knows of no draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def whole_file(path: Path, mode: int = 0o644, sync: bool = True) -> Iterator[IO[bytes]]:
    """A file to fill, which replaces `path` in one step: a crash leaves the old or the new one.

    Without `sync`, a power cut may leave neither.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
                file.flush()
                if sync:
                    os.fsync(handle)
            os.chmod(draft, mode)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes, mode: int = 0o644, sync: bool = True) -> None:
    with whole_file(path, mode, sync) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which then takes the place of an absent or empty `path`."""
    with writing(path):
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".draft-") as scratch:
            (draft := Path(scratch, "folder")).mkdir()
            yield draft
            os.replace(draft, path.resolve())


def sync_folder(folder: Path) -> None:
    """A new file survives a power cut only if its name does."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class _Loader(yaml.SafeLoader):
    """Plain YAML would turn the codes 0117, 2.10 and no into 79, 2.1 and False.

    Here they stay text, from which pydantic makes a number or a truth where a field wants one.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """A key that appears twice is refused, where PyYAML would let the last one win."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"'{key.value}' appears twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Mappings that each merge the one before twice would double with every line."""
        super().flatten_mapping(node)
        node.value = list(dict(node.value).items())


for _tag, _form in {
    "null": "~|null|Null|NULL|",
    "int": _WHOLE,
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_form})$"), None)


def parse_yaml(text: str | bytes, source: str | Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(f"{source} is nested too deeply; remove the surplus brackets") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source} is not valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # as of !!timestamp
        raise InputError(f"{source} is not valid YAML: {described(error)}; correct it") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        if path.stat().st_size > _LARGEST_YAML:
            raise InputError(f"{path} has over {_LARGEST_YAML >> 20} MiB; is it the right file?")
        content = parse_yaml(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold lines of the form 'name: value'")
    return content or {}


def read_model(path: Path, model: type[M]) -> M:
    """Read a YAML file into a pydantic model."""
    try:
        return model.model_validate(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, 'entry')}") from None


def read_record(path: Path, model: type[M]) -> M:
    """Read a JSON file that this program wrote."""
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or too new: {explain(error, 'field')}") from None


class _Dumper(yaml.SafeDumper):
    """A code such as 1 needs no quotes, and a short list stands on one line."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str) and re.fullmatch(_WHOLE, data):
            data = int(data)
        node = super().represent_data(data)
        if isinstance(node, yaml.ScalarNode) and escaped(node.value) != node.value:
            node.style = '"'  # in which a control character can be spelled out
        if isinstance(node, yaml.CollectionNode) and not node.flow_style:
            values = data.values() if isinstance(data, dict) else data
            node.flow_style = all(re.fullmatch(r"[-+.e\d]+|None", str(own)) for own in values)
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(content: Any, one_line: bool = False) -> str:
    """For people to read and to edit."""
    text = yaml.dump(
        content,
        None,
        _Dumper,
        default_flow_style=one_line,
        width=1 << 30,
        allow_unicode=True,
        sort_keys=False,
    )
    return "\n".join(map(escaped, text.split("\n")))


def write_model(path: Path, model: BaseModel) -> None:
    content = model.model_dump(mode="json", exclude_none=True)
    write_whole(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def user_folder(variable: str, fallback: str) -> Path:
    """This program's folder under one of the XDG base directories."""
    return Path(os.environ.get(variable) or Path.home() / fallback) / "fedmarket"


def file_name(party: str) -> str:
    """A party's name as one part of a path. Only a slash and a leading dot need escaping."""
    name = party.replace("/", "%2F")
    return "%2E" + name[1:] if name.startswith(".") else name


def owner_of(name: str) -> str:
    return name.replace("%2F", "/").replace("%2E", ".")
