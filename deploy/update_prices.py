#!/usr/bin/env python3
"""Prints the price table that ships with kcap.

usage: pip install genai-prices litellm && deploy/update_prices.py > server/src/usage/prices.toml
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import import_module, metadata
from typing import Any

# The first provider that lists a model sets its price, so makers come before resellers.
PROVIDERS = [
    "anthropic",
    "openai",
    "google",
    "x-ai",
    "mistral",
    "meta",
    "deepseek",
    "moonshotai",
    "zai",
    "minimax",
    "cohere",
]
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
NOT_FOR_CODING = re.compile(
    r"embed|audio|image|realtime|tts|transcribe|moderation|whisper|ft:|davinci|babbage|curie|ada"
)
# LiteLLM lists only today's fast tiers.
FORMER_FAST_FACTORS = {"claude-opus-4-6": 6.0, "claude-opus-4-7": 6.0, "claude-opus-4-8": 2.0}


def canonical(name: str) -> str:
    return name.lower().replace(".", "-").removesuffix("-latest")


def undated(name: str) -> str:
    return re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d)$", "", name)


def exact_names(clause: Any) -> Iterator[str]:
    for inner in getattr(clause, "or_", ()):
        yield from exact_names(inner)
    for name in (getattr(clause, "equals", None), getattr(clause, "starts_with", None)):
        if name and re.fullmatch(r"[\w.-]+\w", name):
            yield canonical(name)


def period(conditional: Any, fast: float | None) -> str | None:
    prices, constraint = getattr(conditional, "prices", conditional), getattr(conditional, "constraint", None)
    if not (prices.input_mtok and prices.output_mtok) or (constraint and not hasattr(constraint, "start_date")):
        return None
    rates = {ours: rate for ours, theirs in RATES.items() if (rate := getattr(prices, theirs, None)) is not None}
    fields = [f'from = "{constraint.start_date}"'] if constraint else []
    fields += [f"{name} = {float(getattr(rate, 'base', rate)):g}" for name, rate in rates.items()]
    if tiers := {name: rate.tiers[-1] for name, rate in rates.items() if getattr(rate, "tiers", None)}:
        higher = ", ".join(f"{name} = {float(tier.price):g}" for name, tier in tiers.items())
        fields.append(f"long = {{ above = {next(iter(tiers.values())).start}, {higher} }}")
    if searches := getattr(prices, "web_searches_kcount", None):
        fields.append(f"web_search = {float(searches):g}")
    if fast:
        fields.append(f"fast = {fast:g}")
    return f"{{ {', '.join(fields)} }}"


def fast_factors() -> dict[str, float]:
    table = metadata.distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    listed = {
        name: (entry.get("provider_specific_entry") or {}).get("fast")
        for name, entry in json.loads(table.read_text()).items()
    }
    return FORMER_FAST_FACTORS | {canonical(name): factor for name, factor in listed.items() if factor}


def main() -> None:
    providers = {provider.id: provider for provider in import_module("genai_prices.data").providers}
    fast = fast_factors()
    models: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for model in (model for provider in PROVIDERS for model in providers[provider].models):
        name = canonical(model.id)
        conditionals = model.prices if isinstance(model.prices, list) else [model.prices]
        periods = [text for conditional in conditionals if (text := period(conditional, fast.get(name)))]
        if periods and name not in models and not NOT_FOR_CODING.search(name):
            models[name] = periods[0] if len(periods) == 1 else f"[{', '.join(periods)}]"
            aliases |= {
                alias: name for alias in exact_names(model.match) if undated(alias) != name and alias not in aliases
            }
    print("# US dollars per million tokens. Written by deploy/update_prices.py; docs/usage.md describes the format.")
    print(
        f"# The prices are those listed by pydantic/genai-prices {metadata.version('genai-prices')} and the fast tiers"
    )
    print(f"# those listed by BerriAI/litellm {metadata.version('litellm')}, both under the MIT licence.")
    print(f'as_of = "{datetime.now(UTC).date()}"\n\n[models]')
    print("\n".join(f'"{name}" = {price}' for name, price in models.items()))
    print("\n[aliases]")
    print("\n".join(f'"{alias}" = "{name}"' for alias, name in aliases.items() if alias not in models))


if __name__ == "__main__":
    main()
