"""The forum study: a site, the people who visit it, the experimenter's interventions, and their metrics."""
