import pytest


@pytest.fixture(scope="module", autouse=True)
def limit_resamples():
    """Use few bootstrap samples, since no test depends on the width of a report's intervals."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uneven.reporting.html.page.MAX_RESAMPLE_COUNT", 20)
        patch.setattr("uneven.reporting.html.sections.subgroups.MAX_RESAMPLE_COUNT", 20)
        yield
