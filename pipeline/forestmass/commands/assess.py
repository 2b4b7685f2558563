"""`forestmass assess`: a ready-made map against the plots."""

from forestmass.estimate.regression import correct_map
from forestmass.mapping.assessing import check_gaps, open_assessed, sample_map
from forestmass.mapping.estimation import reported_quantity
from forestmass.mapping.maps import make_map, workspace
from forestmass.options.commands import AssessOptions
from forestmass.options.entry import command
from forestmass.report.assessment import ASSESS_FILES, publish_assessment
from forestmass.report.head_start import head_start
from forestmass.report.summary import Summary


@command(AssessOptions)
def assess(options: AssessOptions) -> Summary:
    """Check a ready-made map against the plots, and correct its total. Returns the content of summary.json.

    It has the map's `accuracy`, its plain sum `map_total`, and the corrected `estimate`. No network is fitted.
    """
    with workspace(options, ASSESS_FILES) as work, head_start(options) as ahead:
        assessed = sample_map(*open_assessed(options), options)
        site, survey = assessed.site, assessed.features.survey
        ahead.begin_report()
        mapped = make_map(work, site, assessed.job, options)
        check_gaps(assessed, mapped.totals.ledger, options)
        plots, floor = survey.plots, None if (survey.plots.observed < 0).any() else 0.0
        corrected = correct_map(
            mapped.totals,
            reported_quantity(plots.unit, plots.quantity, floor, options),
            assessed.design.located(site, mapped.totals.ledger),
            plots.observed,
            assessed.mapped,
            survey.trees.relative_se if survey.trees else None,
            assessed.on_forest,
        )
        return publish_assessment(work.stage, assessed, mapped, corrected, options, ahead)
