"""Reads boxes in the formats of the usual data sets and annotation tools, told apart by content."""
