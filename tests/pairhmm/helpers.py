from genokern.pairhmm.operation import LIKELIHOODS
from genokern.pairhmm.tasks import LikelihoodTaskLimits


def limit_task_cost(monkeypatch, device, cost):
    """Make the tasks on `device` cost about `cost` cells."""
    implementation_class = type(LIKELIHOODS.get_implementation(device))
    monkeypatch.setattr(implementation_class, "get_task_limits", lambda *_: LikelihoodTaskLimits(cost, cost))
