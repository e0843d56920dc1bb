"""What a study prepares with: the scenario, its corpus, its population, and the services that its jobs need."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import agents.prompts
from agents.casting import cast_mix
from agents.casting.big_five import cast_big_five
from agents.casting.cards import cast_cards, with_lent_parts
from agents.casting.corpus import cast_corpus
from agents.casting.table import cast_table
from agents.instruments.codes import Codebook
from agents.models.tokens import Tokenizer, choose_tokenizer, load_tokenizer
from agents.persona.adapters import with_adapters
from agents.persona.cast import Cast
from agents.prompts import Prompts
from agents.prompts.builder import PromptBuilder
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role
from agents.settings.population import PopulationSettings
from agents.view import View
from crawlers.importer import open_corpus
from crawlers.tally import omissions, size_of
from sim.engine.jobs import ServicesSpec
from sim.engine.keys import without_forbidden_key
from sim.engine.plugins import Plugins, tied_to_source
from sim.engine.settings import SharedKeys
from storage.corpus import Corpus
from storage.errors import InputError

Made = TypeVar("Made")
Keys = TypeVar("Keys", bound=SharedKeys)
Keys_co = TypeVar("Keys_co", bound=SharedKeys, covariant=True)

log = logging.getLogger("threadsim")


class StudyInputs(Generic[Keys_co]):
    """Loads what a scenario names, and notes every spec that is made, so that its models can be checked.

    `tokenizers` are those that an earlier start chose for each model. A sweep's variants share what `once` has `made`.
    """

    def __init__(
        self, scenario: Keys_co, tokenizers: Mapping[str, str] | None = None, made: dict[str, Any] | None = None
    ) -> None:
        self.scenario = scenario
        self.prompts = Prompts.load(_replacements(scenario))
        self.specs: list[ServicesSpec] = []
        self.tokenizers = dict(tokenizers or {})
        self._loaded: dict[str, Tokenizer] = {}
        self._made = {} if made is None else made
        self._warned = False

    @property
    def corpus(self) -> Corpus:
        """The scenario's corpus, with every `u/` mention made the same, so that no pseudonym shapes a prompt."""
        if not self.scenario.corpus:
            raise InputError("corpus: is missing. Name a corpus folder or a dump, such as `corpus: data/my-subreddit`.")
        return self.once(lambda: _read(self.scenario.corpus), "corpus")

    def once(self, make: Callable[[], Made], name: str, *keys: object) -> Made:
        """Make something once for all variants that have the same corpus and the same values of some keys."""
        key = repr((name, self.scenario.corpus, keys))
        if key not in self._made:
            self._made[key] = make()
        made: Made = self._made[key]
        return made

    def cast(self, known: Corpus | None = None) -> Cast:
        """Cast the population. `known` is the part of the corpus that personas may know; by default, all of it."""
        cast = self._cast(self.scenario.population, known)
        personas = sum(not persona.reuses for persona in cast.originals)
        log.info(f"Population: {len(cast):,} agents, from {personas:,} personas.")
        return cast

    def _cast(self, settings: PopulationSettings, known: Corpus | None) -> Cast:
        match settings.source:
            case "corpus":
                return cast_corpus(known or self.corpus, settings)
            case "cards":
                return cast_cards(settings)
            case "table":
                starts = [claim.start for claim in self.scenario.claims.values()]
                scales = {start.column: start.scale for start in starts if start.column}
                return cast_table(settings, scales, weighs=self.scenario.study == "forum")
            case "mix":
                return cast_mix(settings, lambda part: self._cast(part, known))
        return cast_big_five(settings, dialogue=self.scenario.study == "dialogue")

    def spec(
        self, cast: Cast, mind: MindSettings | None = None, codebook: Codebook | None = None, **models: ModelSettings
    ) -> ServicesSpec:
        """Say what a cast's jobs need; by default the scenario's mind, and its model for each role."""
        scenario = self.scenario
        named: dict[Role, ModelSettings] = {role: models.get(role, own) for role, own in scenario.models.items()}
        plugins = Plugins.load(scenario.plugins if any(model.provider == "plugin" for model in named.values()) else ())
        chosen = {role: without_forbidden_key(tied_to_source(model, plugins)) for role, model in named.items()}
        mind, tokenizer = mind or scenario.mind, self._tokenizer(chosen["writer"])
        cast = with_lent_parts(cast, mind)
        if mind.adapters:
            cast = cast.recast(with_adapters(cast.originals, mind.adapters, chosen["writer"], self.corpus))
        if mind.voice != "zero_shot":  # That voice is shown no card.
            self._warn_of_cut_cards(cast, PromptBuilder(self.prompts, tokenizer, chosen["writer"].prompt_budget))
        embeddings, polarity = without_forbidden_key(scenario.embeddings), scenario.polarity
        codebook = codebook or Codebook()
        spec = ServicesSpec(cast, mind, chosen, tokenizer, self.prompts, embeddings, polarity, codebook, plugins)
        self.specs.append(spec)
        return spec

    def _warn_of_cut_cards(self, cast: Cast, builder: PromptBuilder) -> None:
        """A card is what its user wants played, so it must not lose its end in silence."""
        cards = [persona for persona in cast.originals if persona.source != "corpus"]
        if cards and not self._warned:
            longest = max(cards, key=lambda persona: sum(map(len, persona.attributes + persona.habits)))
            shown = builder.build(longest, (), View(""), None)[0]["content"]
            self._warned = shown != self.prompts.render("persona", persona=longest)
            if self._warned:
                name = longest.name or longest.agent_id
                log.warning("Prompts cut off the end of long cards, such as %s's. Raise model.prompt_tokens.", name)

    def _tokenizer(self, model: ModelSettings) -> Tokenizer:
        key = model.name if model.tokenizer == "auto" else f"{model.name} ({model.tokenizer})"
        if key not in self._loaded:
            if model.provider == "local":
                from agents.models.local.weights import require_extra

                require_extra()
            self._loaded[key] = (
                load_tokenizer(self.tokenizers[key]) if key in self.tokenizers else choose_tokenizer(model)
            )
            self.tokenizers[key] = self._loaded[key].name
        return self._loaded[key]


def inputs_of(
    variants: Mapping[str, Keys], tokenizers: Mapping[str, str] | None = None
) -> dict[str, StudyInputs[Keys]]:
    """Return the inputs of each variant. What several have in common is made once."""
    made: dict[str, Any] = {}
    return {variant: StudyInputs(scenario, tokenizers, made) for variant, scenario in variants.items()}


def _read(paths: tuple[Path, ...]) -> Corpus:
    corpus = open_corpus(paths)
    log.info("Corpus: %s", "\n".join([size_of(corpus), *omissions(corpus)]))
    return corpus.without_mentions()


def _replacements(scenario: SharedKeys) -> Mapping[str, Path]:
    """In a dialogue the agent is not on a forum, so `dialogue_persona` stands in for the prompt `persona`."""
    if scenario.study != "dialogue":
        return scenario.prompts
    shipped = Path(agents.prompts.__file__).with_name("dialogue_persona.j2")
    return {"persona": scenario.prompts.get(shipped.stem, shipped), **scenario.prompts}
