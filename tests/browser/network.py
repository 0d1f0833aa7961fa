"""Makes a tab's requests slow, or loses their answers."""


def lose_next_answer(tab, pattern):
    """The request reaches the server, and the tab is told that the connection broke."""

    def lose(route):
        route.fetch()
        route.abort()

    tab.page.route(pattern, lose, times=1)


def hold_next_request(tab, pattern):
    """Returns a function that waits for the request, and lets it go on."""
    held = []
    tab.page.route(pattern, lambda route: held.append(route), times=1)

    def release():
        tab.run_handlers_until(lambda: held)
        held[0].continue_()

    return release
