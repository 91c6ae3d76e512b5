"""SQN (ECCV 2022)."""

from select_lightning.strategies.random import Random


class Sqn(Random):
    """SQN picks at random. The method is its query head and its class weights, which its overlay switches on."""
