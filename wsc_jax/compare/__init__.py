"""Many runs at once: `wsc sweep` trains them, and `wsc report` sets them side by side."""
