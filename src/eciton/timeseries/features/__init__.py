"""The features that turn table columns into network inputs."""
