"""Cell search for image classifiers: the space, the network, its training and its exports."""
