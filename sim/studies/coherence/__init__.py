"""The coherence study: personas live through the same events in a static, a state and a full arm."""
