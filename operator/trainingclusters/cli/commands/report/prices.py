"""`--price MODEL=AMOUNT`: what one accelerator costs for an hour."""

import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Annotated

import typer

from trainingclusters.model.facts import is_model
from trainingclusters.wording import join_truncated

Prices = Mapping[str, Decimal]
"""The prices by model, as the user named it but in upper case."""
PriceFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--price", metavar="MODEL=AMOUNT", help="What one accelerator costs for an hour; repeatable."
    ),
]


def parse_prices(values: Iterable[str]) -> Prices:
    prices: dict[str, Decimal] = {}
    for value in values:
        if not (
            found := re.fullmatch(
                r"\s*([^=]*[^=\s])\s*=\s*([0-9]{1,12}\.?[0-9]{0,12}|\.[0-9]{1,12})\s*", value
            )
        ):
            message = f"{value!r} is not a model and a plain number, such as H100=2.50"
            raise typer.BadParameter(message, param_hint="--price")
        if prices.setdefault(found[1].upper(), amount := Decimal(found[2])) != amount:
            raise typer.BadParameter(f"{found[1]!r} has two prices", param_hint="--price")
    return prices


def check_models(prices: Prices, models: Collection[str]) -> None:
    """Refuses a price that none of the models would get, as a typing error would leave a cost out."""
    if unused := [name for name in prices if not any(is_model(each, [name]) for each in models)]:
        known = join_truncated(sorted(models), most=20) or "none"
        message = f"no record has the model {unused[0]!r}. They have: {known}"
        raise typer.BadParameter(message, param_hint="--price")


def cost(prices: Prices, model: str | None, accelerator_seconds: int) -> float | None:
    """None if the model has no price. A price for A100-80GB goes before one for every A100."""
    name = max((each for each in prices if is_model(model, [each])), key=len, default=None)
    return None if name is None else round(float(prices[name] * accelerator_seconds / 3600), 6)
