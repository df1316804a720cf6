"""Labelled videos and pictures, as people and their tools save them."""
