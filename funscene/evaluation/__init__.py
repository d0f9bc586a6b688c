"""Evaluates scene graphs against ground truth, with the paper's metric and a strict one."""
