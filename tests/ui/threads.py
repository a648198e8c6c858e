from concurrent.futures import ThreadPoolExecutor


def outside_the_browser(function, *arguments, **options):
    """Playwright keeps an event loop running in this thread, which would make Prefect's calls async."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments, **options).result()
