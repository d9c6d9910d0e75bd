"""What a study compares: models, subgroups, ranks, test sets and radiologists."""
