"""captioner train"""

import argparse
import logging
from pathlib import Path

from captioner.model.checkpoint import load_checkpoint
from captioner.runtime import require_training_extra
from captioner.training.settings import initial_model, preset_names, resolve_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("datasets", nargs="+", type=Path, metavar="DATASET", help="a data set's folder or annotation file")
    add(
        "--output", type=Path, required=True, metavar="DIR", help="the model folder; the same command resumes"
    )
    add("--decoder", metavar="D", help=f"{', '.join(preset_names())} (default transformer)")
    add(
        "--encoder",
        metavar="E",
        help="a timm CNN or ViT, google/siglip-base-patch16-224 or a folder (default CLIP's ResNet-50)",
    )
    add("--init", metavar="M", help="start from this bundled model or model folder")
    add("--epochs", type=int, metavar="N", help="by default, chosen from the number of photos")
    add("--config", type=Path, metavar="FILE.toml", help="more settings; flags override it")
    add("--device", help="cpu, cuda or mps (default cuda where there is one)")


def run(arguments: argparse.Namespace) -> int:
    require_training_extra("training", ("torch", "timm", "onnxscript", "matplotlib"))
    named = initial_model(arguments.config, arguments.init)
    initial = load_checkpoint(named) if named else None
    flags = {name: getattr(arguments, name) for name in ("encoder", "init", "epochs")}
    settings = resolve_settings(
        arguments.decoder, arguments.config, flags, initial.decoder if initial else None
    )

    from captioner.training.distributed import joined_processes
    from captioner.training.pipeline import train

    with joined_processes(arguments.device) as processes:
        if not processes.leads:
            logging.getLogger("captioner").setLevel(logging.WARNING)
        train(arguments.datasets, arguments.output, settings, initial, processes)
    return 0
