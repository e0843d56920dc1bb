"""The imitation study: agents comment where their real users did, and are compared with what those wrote."""
