from tdlib.report.records import collect, load  # noqa: F401
