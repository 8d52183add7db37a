"""All model blocks of a spec, and the rules that merge them into one block for each model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from aicsel.core import limits
from aicsel.core.collection import Assumption, Choice, ChoiceSpace, SelectionDefaults
from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.core.options import Criterion, ParameterCount, SearchStrategy
from aicsel.io.spec.blocks import (
    CORRELATION_KEYS,
    BlockEntry,
    BlockSection,
    EntryKey,
    ModelBlock,
    ObservableSpec,
)
from aicsel.io.spec.document import SpecNode, describe_location
from aicsel.io.spec.sections import parse_block

# The (assumption, option) pairs from the outermost option to a nested one.
type OptionPath = tuple[tuple[str, str], ...]

_FAMILY_KEY = (BlockSection.NOISE, "family")


@dataclass(frozen=True)
class ListedModel:
    """An entry of the spec's `models`."""

    choice: Choice
    block: ModelBlock
    location: Location


class SpecOutline:
    """The parsed spec, before any table is read."""

    def __init__(self, document: SpecNode) -> None:
        self.document = document
        self.general_block = parse_block(document)
        self._option_blocks: dict[OptionPath, ModelBlock] = {}
        self._option_locations: dict[OptionPath, Location] = {}

        assumptions = self._parse_assumptions(document, ())
        if sum(1 for root in assumptions for _ in root.iter_nested()) > limits.MAX_ASSUMPTIONS:
            message = f"there are more assumptions than the limit of {limits.MAX_ASSUMPTIONS}"
            raise InputError(message, document["assumptions"].location)
        self._options = ChoiceSpace(assumptions).options
        exclude = [self._parse_choice(node) for node in document["exclude"].items]
        self.choices = ChoiceSpace(assumptions, exclude, document["selection"]["prefix"].text)

        self.listed_models = {
            name: self._parse_listed_model(node)
            for name, node in document["models"].entries.items()
        }
        if not self.listed_models and not self.choices.size:
            raise InputError("`exclude` leaves no model", document["exclude"].location)
        self._check_removals()

    @cached_property
    def blocks(self) -> list[ModelBlock]:
        listed_blocks = (model.block for model in self.listed_models.values())
        return [self.general_block, *self._option_blocks.values(), *listed_blocks]

    @cached_property
    def entries(self) -> list[BlockEntry]:
        """The entries of all blocks, except removals."""
        return [entry for block in self.blocks for entry in block if entry.value is not None]

    @cached_property
    def declarations(self) -> dict[str, Location]:
        """The first declaration of each name in any block."""
        return {
            name: location
            for block in reversed(self.blocks)
            for name, location in block.declarations.items()
        }

    @cached_property
    def state_names(self) -> set[str]:
        """The names that are states in any block."""
        return {name for block in self.blocks for name in block.states}

    def merge_blocks(self, name: str, choice: Choice) -> ModelBlock:
        """Overlay the general block with the chosen options, then with the model's own block."""
        is_listed = name in self.listed_models
        model_block = self.listed_models[name].block if is_listed else ModelBlock({})
        entries = {entry.key: entry for entry in self.general_block if entry.value is not None}
        option_entries: dict[EntryKey, dict[OptionPath, BlockEntry]] = {}
        for path in self._iter_option_paths(choice):
            _overlay_block(self._option_blocks[path], entries)
            for entry in self._option_blocks[path]:
                # A nested option overrides its ancestors without conflict.
                unrelated = {
                    other_path: other
                    for other_path, other in option_entries.get(entry.key, {}).items()
                    if other_path != path[: len(other_path)]
                }
                option_entries[entry.key] = unrelated | {path: entry}
        for key, by_path in option_entries.items():
            is_cleared = all(_clears_entry(model_block, entry) for entry in by_path.values())
            if key not in model_block.entries and not is_cleared:
                _check_no_conflict(by_path)
        _overlay_block(model_block, entries)
        return ModelBlock(entries)

    def locate_model(self, name: str, choice: Choice) -> Location:
        """Return the location of a listed model, or else that of the model's last option."""
        if name in self.listed_models:
            return self.listed_models[name].location
        paths = list(self._iter_option_paths(choice))
        return self._option_locations[paths[-1]] if paths else self.document.location

    def parse_selection(self) -> SelectionDefaults:
        node = self.document["selection"]
        initial_choice = None
        if "from" in node:
            initial_choice = self.choices.complete_choice(self._parse_choice(node["from"]))
            if initial_choice is None:
                message = "`exclude` removes the model that the search starts from"
                raise InputError(message, node["from"].location)
        return SelectionDefaults(
            criterion=Criterion(node["criterion"].text) if "criterion" in node else None,
            search=SearchStrategy(node["search"].text) if "search" in node else None,
            initial_choice=initial_choice,
            count=ParameterCount(node["count"].text or ParameterCount.ESTIMABLE),
        )

    def warn_unused_options(self) -> Iterator[Notice]:
        if self.listed_models and self.choices.exclude:
            yield Notice("`exclude` has no effect with `models`", self.document["exclude"].location)
        listed_paths = {
            path
            for model in self.listed_models.values()
            for path in self._iter_option_paths(model.choice)
        }
        for path, location in self._option_locations.items():
            if self.listed_models:
                is_unused = path not in listed_paths
            elif self.choices.exclude:
                is_unused = self.choices.complete_choice(dict(path)) is None
            else:
                is_unused = False
            if is_unused:
                assumption, option = path[-1]
                yield Notice(f"no model uses option `{option}` of `{assumption}`", location)

    def _iter_option_paths(self, choice: Choice) -> Iterator[OptionPath]:
        """Yield the path of each option in `choice`, in preorder."""

        def visit_assumptions(
            assumptions: tuple[Assumption, ...], parent: OptionPath
        ) -> Iterator[OptionPath]:
            for assumption in assumptions:
                option = choice.get(assumption.name, "")
                if option in assumption.options:
                    path = (*parent, (assumption.name, option))
                    yield path
                    yield from visit_assumptions(assumption.options[option], path)

        return visit_assumptions(self.choices.assumptions, ())

    def _parse_assumptions(self, node: SpecNode, parent: OptionPath) -> tuple[Assumption, ...]:
        """Parse the `assumptions` of `node` recursively, and record the block of each option."""
        assumptions = []
        used_names = {name for name, _ in parent}
        for name, assumption_node in node["assumptions"].entries.items():
            options = {}
            for option, option_node in assumption_node.entries.items():
                path = (*parent, (name, option))
                self._option_blocks[path] = parse_block(option_node)
                self._option_locations[path] = option_node.location
                options[option] = self._parse_assumptions(option_node, path)
            assumption = Assumption(name, options)
            names = {nested.name for nested in assumption.iter_nested()}
            if duplicates := names & used_names:
                message = f"one model could make the assumption `{min(duplicates)}` twice"
                raise InputError(message, assumption_node.location, "rename one of the two")
            used_names |= names
            assumptions.append(assumption)
        return tuple(assumptions)

    def _parse_choice(self, node: SpecNode) -> Choice:
        for name, option in node.entries.items():
            if name not in self._options:
                hint = suggest_name(name, self._options)
                raise InputError(f"there is no assumption `{name}`", option.location, hint)
            if option.text not in self._options[name]:
                hint = "its options are " + ", ".join(self._options[name])
                raise InputError(f"`{name}` has no option `{option.text}`", option.location, hint)
        return {name: option.text for name, option in node.entries.items()}

    def _parse_listed_model(self, node: SpecNode) -> ListedModel:
        assumed = self._parse_choice(node["assume"])
        choice = dict(path[-1] for path in self._iter_option_paths(assumed))
        for name, option in assumed.items():
            if name not in choice:
                path = next(path for path in self._option_blocks if path[-1] == (name, option))
                message = f"`{name}: {option}` exists only under `{': '.join(path[-2])}`"
                raise InputError(message, node["assume"].location, "add that to `assume`")
        return ListedModel(choice, parse_block(node), node.location)

    def _check_removals(self) -> None:
        """Reject a `null` for a name that no block defines, which is probably misspelled."""
        keys = {entry.key for entry in self.entries}
        for block in self.blocks:
            for entry in block:
                if entry.name and entry.key not in keys and entry.section is not BlockSection.NOISE:
                    names = [name for namespace, name in keys if namespace == entry.key[0]]
                    message = f"`{entry.name}` has no value, and no block gives it one to remove"
                    raise InputError(message, entry.location, suggest_name(entry.name, names))


def _clears_entry(block: ModelBlock, entry: BlockEntry) -> bool:
    """Whether `block` resets `entry`: by `null` for its section, or by giving a noise family."""
    if (setting := block.entries.get((entry.section, ""))) and setting.value is None:
        return True
    is_of_family = entry.section is BlockSection.NOISE and entry.name not in CORRELATION_KEYS
    return is_of_family and _FAMILY_KEY in block.entries


def _overlay_block(block: ModelBlock, entries: dict[EntryKey, BlockEntry]) -> None:
    """Update `entries` in place with the changes in `block`."""
    sets_family = _FAMILY_KEY in block.entries
    if sets_family or any(not entry.name and entry.value is None for entry in block):
        for key, entry in list(entries.items()):
            value = entry.value
            if _clears_entry(block, entry):
                del entries[key]
            elif sets_family and isinstance(value, ObservableSpec) and "family" not in value.noise:
                # An observable's own sigma was on the scale of the previous family.
                noise = {
                    name: value.noise[name] for name in CORRELATION_KEYS if name in value.noise
                }
                entries[key] = replace(entry, value=replace(value, noise=noise))
    for entry in block:
        if entry.value is None:
            entries.pop(entry.key, None)
        else:
            entries[entry.key] = entry


def _check_no_conflict(by_path: Mapping[OptionPath, BlockEntry]) -> None:
    """Reject unrelated options that give one name different values."""
    (first_path, first), *others = by_path.items()
    for path, entry in others:
        if entry != first:
            raise InputError(
                f"`{': '.join(first_path[-1])}` ({describe_location(first.location)}) and "
                f"`{': '.join(path[-1])}` give `{entry.name or entry.section}` different values",
                entry.location,
                "override it in the model's own block under `models`, or `exclude` the combination",
            )
