"""Selection of the factors of each term that omit their reference level.

The rule is patsy's, and keeps the design matrix of full rank. It depends on which factors are
categorical, and not on their levels.
"""

import itertools
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from bayesmodels.runtime import limits
from bayesmodels.runtime.types import Label
from bayesmodels.tables.expressions import Factor

type Term = tuple[Factor, ...]

_ABSENT, _CONTRASTED, _FULL = range(3)


class FactorProduct(NamedTuple):
    """Consecutive design columns, one for each combination of the factors' levels or columns.

    Attributes
    ----------
    term
        The formula term that the columns belong to. `a:b` without `a` needs several products.
    contrasted
        The names of the factors whose reference level is omitted.
    """

    term: Term
    factors: Term
    contrasted: tuple[Label, ...] = ()


def generate_products(
    terms: Sequence[Term], intercept_spanning: Container[Label], intercept: bool
) -> Iterator[FactorProduct]:
    """Yield the factor products that span `terms`.

    `summing` names the factors whose columns sum to one.
    """
    spanned: set[frozenset[Label]] = {frozenset()} if intercept else set()
    for term in terms:
        names = [factor.name for factor in term if factor.name in intercept_spanning]
        if not names:
            spanned.add(frozenset(factor.name for factor in term))
            yield FactorProduct(term, term)
            continue
        limits.FORMULA_TERMS.enforce(2 ** len(names), "The formula", "Choose fewer terms.")
        other_names = frozenset(factor.name for factor in term).difference(names)
        subterms = set()
        for roles in itertools.product((_ABSENT, _CONTRASTED), repeat=len(names)):
            if (subterm := other_names.union(itertools.compress(names, roles))) not in spanned:
                spanned.add(subterm)
                subterms.add(roles)
        for roles in sorted(
            _merge_subterms(subterms, len(names)), key=lambda r: (sum(map(bool, r)), r[::-1])
        ):
            role = dict(zip(names, roles, strict=True))
            factors = tuple(factor for factor in term if role.get(factor.name) != _ABSENT)
            yield FactorProduct(term, factors, tuple(n for n in names if role[n] == _CONTRASTED))


def find_factors_without_margin(terms: Sequence[Term], intercept: bool) -> set[Label]:
    """Return the factors whose marginal term is absent: `b` in `0 + b`, or `b:x` without `x`."""
    present = {frozenset(factor.name for factor in term) for term in terms}
    present |= {frozenset()} if intercept else set()
    return {name for term in present for name in term if term - {name} not in present}


def _merge_subterms(subterms: set[tuple[int, ...]], factor_count: int) -> set[tuple[int, ...]]:
    """Merge each subterm that lacks a factor with the one that contrasts it, into full coding."""
    for index in reversed(range(factor_count)):
        for subterm in [subterm for subterm in subterms if subterm[index] == _ABSENT]:
            before, after = subterm[:index], subterm[index + 1 :]
            if (partner := (*before, _CONTRASTED, *after)) in subterms:
                subterms -= {subterm, partner}
                subterms.add((*before, _FULL, *after))
    return subterms
