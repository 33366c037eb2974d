"""Which labels to re-check: scores, the audit table and the review page."""
