"""A spam filter built on arced ensembles of naive Bayes classifiers."""
