"""What the commands that are not runs do: cast, topics, calibrate, chat, export and init."""
