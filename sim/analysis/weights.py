"""Survey weights. These expressions read a row's weight from its column `weight`, and pass over missing values."""

import polars as pl

WEIGHT = pl.col("weight")


def with_weights(rows: pl.LazyFrame, agents: pl.DataFrame, agent: str = "agent_id") -> pl.LazyFrame:
    """Give each row the weight of the agent that a column names. Whoever has none counts once."""
    if "weight" not in agents.columns or not agents["weight"].count():
        return rows.with_columns(weight=pl.lit(1.0))
    variant = ["variant"] if agents["variant"].count() else []
    weights = agents.lazy().select(*variant, pl.col("agent_id").alias(agent), WEIGHT)
    return rows.join(weights, on=[*variant, agent], how="left", maintain_order="left").with_columns(WEIGHT.fill_null(1))


def weighted_mean(value: pl.Expr) -> pl.Expr:
    """Return the mean; null if there is no value."""
    return ((value * WEIGHT).sum() / _counting(value).sum()).fill_nan(None)


def weighted_squares(value: pl.Expr) -> pl.Expr:
    """Return the squared distances from the mean, scaled so that their weighted mean is the unbiased variance."""
    shares = _counting(value) / _counting(value).sum()
    return pl.when(value.count() > 1).then((value - weighted_mean(value)) ** 2 / (1 - (shares**2).sum()))


def weighted_sd(value: pl.Expr) -> pl.Expr:
    """Return the standard deviation; null with fewer than two values."""
    return weighted_mean(weighted_squares(value)).sqrt()


def linearised(value: pl.Expr) -> pl.Expr:
    """Return values whose plain mean is the weighted one, and whose plain standard error is that mean's (Taylor)."""
    mean = weighted_mean(value)
    return mean + (value - mean) * WEIGHT / _counting(value).mean()


def _counting(value: pl.Expr) -> pl.Expr:
    return pl.when(value.is_not_null()).then(WEIGHT)
