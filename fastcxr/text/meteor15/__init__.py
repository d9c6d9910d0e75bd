"""Meteor 1.5 for English (Denkowski and Lavie, "Meteor Universal", WMT 2014).

Where the paper leaves a choice open, such as the order of tied alignments, the rule here is the
one that reproduces the Java tool's output.
"""
