"""SQN (ECCV 2022)."""

from select_lightning.strategies.random import Random


class Sqn(Random):
    """SQN picks at random. The method is its query head and its class weights, which it switches on."""

    defaults = {"model.backbone": "SqnNet", "model.class_weights": "inverse_sqrt"}
