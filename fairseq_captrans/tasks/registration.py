"""Telling fairseq of the plugin's classes."""


def register() -> None:
    """Make the task, the models, the criterions and the optimiser known to fairseq. Calling it again does nothing."""
    from fairseq_captrans.criterions import joint_gumbel, marginal_likelihood, self_critical, tied_embeddings  # noqa: F401
    from fairseq_captrans.models import (  # noqa: F401
        autoencoder,
        captioner,
        dual_attention,
        ensemble,
        language_pivot,
        pivot,
        translator,
    )
    from fairseq_captrans.optim import fused_adam  # noqa: F401
    from fairseq_captrans.tasks import triplet_pair_caption  # noqa: F401
