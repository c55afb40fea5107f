"""The shapes of log that frameworks share. Each framework's own part is a `Dialect`, in its folder.

Each file becomes a `Reading` of raw metrics (`detection`). Those merge into one `Run` under the
summary's names (`logged_run`).
"""
