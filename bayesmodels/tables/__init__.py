"""Conversion of users' frames, arrays and formulas to validated numeric blocks and labels."""
