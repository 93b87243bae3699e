"""Prints a figure beside its target."""


def reached(label, figure, at_least=None, at_most=None):
    met = (at_least is None or figure >= at_least) and (at_most is None or figure <= at_most)
    target = f"at least {at_least}" if at_least else f"at most {at_most}"
    verdict = f" (target: {target}{'' if met else '; MISSED'})" if at_least or at_most else ""
    print(f"  {label}: {figure:.3g}{verdict}", flush=True)
    return met
