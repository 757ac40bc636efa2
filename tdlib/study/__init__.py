"""From a params file to runs, and from their records to a report."""
