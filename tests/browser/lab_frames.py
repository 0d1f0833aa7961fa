"""What the tests of the Lab's tabs share."""

from .tab import TABLET

SIDEWAYS_SCROLL = "(table) => table.scrollWidth - table.clientWidth"


def lab_frame(tab):
    """Waits for the frame of the Lab's tab, which is built at its first use."""
    tab.page.locator("iframe[data-ready]").wait_for(timeout=120_000)
    return tab.page.frame_locator("iframe")


def expect_table_to_fit_a_tablet(tab):
    width, height = TABLET
    tab.page.set_viewport_size({"width": width, "height": height})
    table = lab_frame(tab).locator(".virtual-table-viewport")
    tab.run_handlers_until(lambda: table.evaluate(SIDEWAYS_SCROLL) <= 1)
