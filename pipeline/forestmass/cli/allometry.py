"""`forestmass allometry`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import forestmass
from forestmass.cli.options import with_options
from forestmass.options.trees import TreeOptions, WeighedOptions

app = typer.Typer(help="Tree equations from weighed trees, and plot biomass from them.", no_args_is_help=True)


@app.command()
@with_options(WeighedOptions)
def fit(
    trees: Annotated[Path, typer.Argument(help="A table of weighed trees.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    **options: Any,
) -> None:
    """Fit m·D^n, m·D^n·H^r and m·(D²H)^n, and choose the best by held-out error."""
    forestmass.fit_allometry(trees, out=out, **options)


@app.command()
@with_options(TreeOptions)
def plots(
    trees: Annotated[Path, typer.Argument(help="A tree list, or a table of stand means.")],
    equation: Annotated[
        str, typer.Option(help="A fitted model, weighed trees, a table of m, n and r, or m=..,n=..,r=..")
    ],
    out: Annotated[Path, typer.Option(help="The table to write: .csv or .xlsx.")],
    plots: Annotated[Path | None, typer.Option(help="All the plots. Those with no trees get 0.")] = None,
    plot_id: Annotated[str | None, typer.Option(help="The column of plot ids in --plots.")] = None,
    plot_size: Annotated[str | None, typer.Option(help="The plots' sides in metres, as 20x30.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of an Excel file of plots.")] = None,
    **options: Any,
) -> None:
    """Plot biomass in t/ha, from a tree list or from stand means."""
    forestmass.plot_biomass(
        trees,
        equation=equation,
        out=out,
        plots=plots,
        plot_id=plot_id,
        plot_size=plot_size,
        sheet=sheet,
        **options,
    )
