"""Runs models quickly: int8 kernels, token trees and generation."""
