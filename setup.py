"""Packaging, and early word about the two things that stop fairseq from installing."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


def installed_version(package: str) -> str | None:
    # pip hides the target environment from a build, but not its folder.
    found = metadata.distributions(name=package, path=[sysconfig.get_path("purelib")])
    return next((distribution.version for distribution in found), None)


def pip_will_install_fairseq() -> bool:
    if "PIP_BUILD_TRACKER" not in os.environ or installed_version("fairseq"):
        return False
    try:
        caller = Path(f"/proc/{os.getppid()}/cmdline").read_text(errors="replace").split("\0")
    except OSError:
        if not shutil.which("ps"):
            return False
        caller = subprocess.getoutput(f"ps -o args= -p {os.getppid()}").split()
    return "install" in caller and "--no-deps" not in caller


def check_prerequisites() -> None:
    pip = installed_version("pip")
    if pip and tuple(int(part) for part in pip.split(".")[:2] if part.isdigit()) >= (24, 1):
        sys.exit(
            f"pip {pip} cannot install fairseq: it refuses the metadata of omegaconf 2.0, which fairseq needs.\n"
            f'Run `{sys.executable} -m pip install "pip<24.1"` and try again, or install with uv.'
        )
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[0]
    if not shutil.which(compiler):
        sys.exit(
            f"fairseq is built from source, and the C++ compiler `{compiler}` is missing.\n"
            "Install one (Debian, Ubuntu: `apt install g++`; macOS: `xcode-select --install`) and try again."
        )


class BuildWithStartupHook(build_py):
    """Puts the files of `compat/` at the top of the wheel, editable or not: only there does Python run a .pth file."""

    def run(self) -> None:
        super().run()
        top = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        for suffix in ("py", "pth"):
            self.copy_file(f"compat/fairseq_captrans_compat.{suffix}", top, preserve_mode=False)


if pip_will_install_fairseq():
    check_prerequisites()

setup(
    name="fairseq-captrans",
    version="0.2.0",
    description="Caption photos in languages with few captions: a fairseq plugin",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["fairseq_captrans*"]),
    package_data={
        "fairseq_captrans": [
            "py.typed",
            "workflows/tables/*.toml",
            "report/assets/*",
            "web/review_page/*",
            "export/*.j2",
            "export/*.in",
            "inference/not_photos/*",
        ]
    },
    cmdclass={"build_py": BuildWithStartupHook},
    install_requires=[
        "fairseq==0.12.2",
        "torch>=2.6",  # from 2.6 on, loading a checkpoint runs no code from it
        "babel",
        "diskcache",
        "filelock>=4.7",
        "h5py>=3.10",
        "Jinja2>=3.1",
        "joblib>=1.3",
        "lxml>=5",
        "numpy",
        "openpyxl>=3.1",
        "Pillow>=11",
        "pillow-heif",
        "pycocoevalcap==1.2",
        "pydantic>=2.7",
        "PyYAML",
        "regex",
        "rjieba>=0.2",
        "sacrebleu>=2",
        "sacremoses>=0.2",
        "safetensors",
        "scipy>=1.15",
        "subword-nmt>=0.3.8",
        "tabulate[widechars]>=0.9",
        "tqdm",
        "xopen>=2",
    ],
    extras_require={
        "encoders": ["transformers>=5", "sentencepiece", "onnx>=1.16", "onnxruntime>=1.20"],
        # Apart, because torchvision works only beside the one build of torch that it was made for.
        "vision": ["timm>=1.0.15", "torchvision>=0.21"],
        "teachers": ["transformers>=5", "sentencepiece", "ctranslate2>=4.5", "openai>=1.60"],
        "onnx": ["onnx>=1.17", "onnxruntime>=1.20", "onnxscript>=0.7"],
        "serve": ["fastapi>=0.115", "fastapi-offline>=1.7", "python-multipart>=0.0.18", "uvicorn>=0.30"],
        "tensorboard": ["tensorboard"],
        "dev": [
            *(
                "hypothesis",
                "matplotlib",
                "playwright",
                "psutil",
                "pytest",
                "pytest-xdist",
                "setuptools",
                "tensorboard",
            ),
            *("httpx", "ollama", "openai"),
            *("import-linter", "mypy", "ruff", "types-PyYAML", "types-tabulate"),
        ],
    },
    entry_points={"console_scripts": ["captrans = fairseq_captrans.cli:main"]},
)
