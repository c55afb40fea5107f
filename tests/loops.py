from anyio.from_thread import start_blocking_portal


def run_async(function, *arguments):
    """On a loop of its own, since Playwright leaves one running in any process that has had a browser test."""
    with start_blocking_portal() as portal:
        return portal.call(function, *arguments)
