"""Regenerates both papers' figures and tables. `make papers` runs it."""

import shutil
from pathlib import Path

import click
from targets import reached

import kan2c
from kan2c.ir.nodes import Edges
from kan2c.measure.energy_tables import energy_notes, energy_rows, power_figure
from kan2c.montecarlo import curves
from kan2c.support.figures import write_figure

SHIPPED = Path(__file__).parent.parent / "examples" / "models"
RECIPES = {
    "ae": (kan2c.train_autoencoder, {}),
    "ae_mlp": (kan2c.train_autoencoder, {"arch": "mlp"}),
    "ae_paper": (kan2c.train_autoencoder, {"recipe": "paper"}),
    "ftn": (kan2c.train_detector, {}),
    "ftn_mlp": (kan2c.train_detector, {"arch": "mlp"}),
    "ftn_paper": (kan2c.train_detector, {"recipe": "paper", "shapes": [([4], 5)]}),
    "ftn_paper_mlp": (
        kan2c.train_detector,
        {"recipe": "paper", "arch": "mlp", "shapes": [([32], None)]},
    ),
}
# The FTN paper's Table II, at 7 to 10 dB.
PUBLISHED_BER = {
    "Hard decision": (2.5e-2, 2.1e-2, 1.6e-2, 1.1e-2),
    "MLP": (3.2e-3, 1.2e-3, 4.0e-4, 1.3e-4),
    "KAN": (1.4e-3, 4.5e-4, 1.5e-4, 7.0e-6),
    "BCJR": (1.0e-3, 2.5e-4, 6.0e-5, 7.0e-6),
}
ERRORS = 1000


class Page:
    """Markdown, which is printed as it grows."""

    def __init__(self, folder):
        self.folder, self.text = folder, ""

    def say(self, text):
        print(text, end="\n\n", flush=True)
        self.text += f"{text}\n\n"
        (self.folder / "tables.md").write_text(self.text)

    def table(self, title, headings, *rows):
        lines = [headings, ["---"] + ["--:"] * (len(headings) - 1), *rows]
        self.say(f"## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines))

    def error_rates(self, title, file, systems, published=(), **options):
        points = kan2c.ber(*systems.values(), errors=ERRORS, max_trials=10**9, **options)
        points = curves.relabelled(points, list(systems))
        for suffix in (".svg", ".csv"):
            curves.write(points, self.folder / (file + suffix))
        rows = [[name, *(cell(p) for p in points if p.system == name)] for name in systems]
        rows += [[f"Paper: {name}", *(f"{r:.1e}" for r in published[name])] for name in published]
        self.table(title, ["", *(f"{level} dB" for level in options["ebn0_db"])], *rows)
        return {point.system: point for point in points}


def cell(point):
    rate, low, high = point.rate(point.bler is not None)
    errors = point.bit_errors if point.bler is None else point.block_errors
    return f"{rate:.2e} ±{(high - low) / 2 / rate:.0%} ({errors:,})"


def compiled(model, folder, name, **options):
    return kan2c.compile(model, folder / "compiled" / name, name="m", **options)


def autoencoder_paper(page, models):
    pruned = kan2c.prune(models["ae"]).model
    symbolic = kan2c.symbolise(pruned).model
    papers_symbolic = page.folder / "ae_paper_symbolic.pt"
    kan2c.symbolise(kan2c.prune(models["ae_paper"]).model, papers_symbolic, overwrite=True)
    systems = {
        "Golay": "golay",
        "MLP": models["ae_mlp"],
        "KAN": models["ae"],
        "KAN, pruned": pruned,
        "KAN, symbolic": symbolic,
        "KAN, compiled": compiled(models["ae"], page.folder, "ae"),
        "KAN, paper's recipe": models["ae_paper"],
        "KAN, paper's recipe, symbolic": papers_symbolic,
    }
    page.error_rates("Figure 2a: BLER on AWGN", "ae_figure_2a", systems, ebn0_db=[2, 3, 4, 5])
    fading = {"ebn0_db": [4, 6, 8, 10], "channel": "rayleigh"}
    systems["Golay, known gains"] = "golay-csi"
    page.error_rates("Figure 2b: BLER in Rayleigh fading", "ae_figure_2b", systems, **fading)

    kan2c.save(symbolic, ours := page.folder / "ae_symbolic.pt")
    files = {"MLP": models["ae_mlp"], "Symbolic, paper's recipe": papers_symbolic, "Symbolic": ours}
    scores = [
        kan2c.inspect(file, grid_interval=True)["nonlinearity_score"] for file in files.values()
    ]
    on_gpu = shutil.which("nvidia-smi")
    result = kan2c.energy(*files.values(), "golay", meter="nvml" if on_gpu else "powercap")
    headings, *rows = energy_rows(result)
    rows = [
        [name, *row[1:], f"{score:,}"]
        for name, row, score in zip([*files, "Golay"], rows, [*scores, 24 * 4096], strict=True)
    ]
    page.table("Table I: one block, as the paper runs it", [*headings, "Score"], *rows)
    page.say("\n".join(energy_notes(result)))
    if result.meter:
        write_figure(power_figure(result), page.folder / "ae_figure_3.svg")


def compiled_costs(page, models):
    """Each target gets the precision that the KAN takes there by default."""
    rivals = {"MLP, dense layers": "dense", "MLP, every pass": "auto"}
    met, rows, notes = [], [], []
    for target in ("host", "cortex-m4"):
        kan = compiled(models["ae"], page.folder, f"ae-{target}", target=target)
        options = {"target": target, "precision": kan.report["precision"]}
        folders = [kan] + [
            compiled(models["ae_mlp"], page.folder, f"mlp-{how}-{target}", lowering=how, **options)
            for how in rivals.values()
        ]
        points = kan2c.ber(*folders, ebn0_db=[4], errors=10**9, max_trials=2 * 10**6)
        if target == "host":
            result = kan2c.energy(*folders)
            costs, unit = [s.seconds_per_inference * 1e9 for s in result.systems], "ns"
            joules = [s.joules_per_inference for s in result.systems]
            notes += [f"Measured joules a block on the host, in that order: {joules}"] * all(joules)
        elif shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm"):
            costs = [kan2c.footprint(f, target).instructions_per_inference for f in folders]
            unit = "instructions"
        else:
            notes.append("The Cortex-M4 needs gcc-arm-none-eabi and qemu-system-arm.")
            break
        for name, cost, point in zip(["KAN", *rivals], costs, points, strict=True):
            where = f"{target}, {options['precision']}"
            rows.append([name, where, f"{cost:,.0f} {unit}", f"{cost / costs[0]:.2f}", cell(point)])
        met.append(reached(f"dense MLP over KAN on {target}", costs[1] / costs[0], at_least=4))
        met.append(reached("KAN's BLER over it", points[0].bler / points[1].bler, at_most=1.05))
    headings = ["", "Target", "Encode and decode", "Over the KAN", "BLER at 4 dB"]
    page.table("Compiled autoencoders", headings, *rows)
    page.say("\n".join(notes))
    return all(met)


def parameters(model):
    layers = [node for node in model.network.nodes if isinstance(node, Edges)]
    weights = sum(term.coefficients.size for layer in layers for term in layer.terms)
    return weights + sum(layer.outputs for layer in layers)


def detection_paper(page, models):
    learned = {
        "MLP, paper's recipe": models["ftn_paper_mlp"],
        "KAN, paper's recipe": models["ftn_paper"],
        "MLP, trained longer": models["ftn_mlp"],
        "KAN, trained longer": models["ftn"],
    }
    systems = {"Hard decision": "hard", "MMSE": "mmse", **learned}
    systems |= {"KAN, compiled": compiled(models["ftn"], page.folder, "ftn"), "BCJR": "bcjr"}
    at_10_db = page.error_rates(
        "Figure 3 and Table II: BER", "ftn_figure_3", systems, PUBLISHED_BER, ebn0_db=[7, 8, 9, 10]
    )
    rows = []
    for number, (name, file) in enumerate(learned.items()):
        model, ber = kan2c.load(file), at_10_db[name].ber
        if number % 2 == 0:
            mlp_ber, mlp_parameters = ber, parameters(model)
        gain, growth = mlp_ber / ber, parameters(model) / mlp_parameters
        figures = (
            f"{parameters(model):,}",
            cell(at_10_db[name]),
            f"{gain:.2f}",
            f"{gain / growth:.2f}",
        )
        rows.append([name, str(model.network.shape[1]), *figures])
    rows.append(["Paper: MLP", "32", "2,145", "1.3e-04", "1", "1"])
    rows.append(["Paper: KAN", "4", "3,920", "7.0e-06", "18.6", "10.2"])
    headings = ["", "Width", "Parameters", "BER at 10 dB", "Improvement", "Parameter efficiency"]
    page.table("Table III", headings, *rows)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--retrain", is_flag=True, help="Train every model first, which takes hours.")
def main(folder, retrain):
    folder.mkdir(parents=True, exist_ok=True)
    models = {name: (folder if retrain else SHIPPED) / f"{name}.pt" for name in RECIPES}
    for name, (train, options) in RECIPES.items() if retrain else ():
        train(models[name], progress=True, **options)
    page = Page(folder)
    autoencoder_paper(page, models)
    met = compiled_costs(page, models)
    detection_paper(page, models)
    click.echo(f"The figures, their CSV and tables.md are in {folder}.")
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
