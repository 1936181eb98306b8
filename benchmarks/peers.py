"""Every race against a peer, one after another. It takes about 40 minutes.

Numba needs an older NumPy than soundrisk asks for, so the peers come second. h5py and osqp, which two of them list and
no race uses, may have to be built from source. R's concordancefit takes part if Rscript is on the PATH.

pip install ".[images,cohorts]"
pip install statsmodels firthmodels numba lifelines pycox scikit-survival SurvivalEVAL
python benchmarks/peers.py FOLDER_OF_COHORTS
"""

import subprocess
import sys
from pathlib import Path

(folder,) = sys.argv[1:]
RACES = {
    "Yes/no studies, against scikit-learn": ["study.py", folder],
    "Firth and separation, against firthmodels": ["logistic.py"],
    "Time-to-event studies, against lifelines": ["survival.py", folder],
    "Censored metrics, against the fastest peer": ["censored.py"],
    "Networks, against pycox": ["networks.py", "speed"],
    "An IRM step, against autograd": ["shortcuts.py", "speed"],
    "Images, against a plain loop": ["images.py", "--images", "480", "--epochs", "2", "--batch", "48"],
    "validate, against scikit-learn and statsmodels": ["using.py", "validate"],
}

failed = []
for title, (script, *arguments) in RACES.items():
    print(f"\n## {title}", flush=True)
    if subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments]).returncode:
        failed.append(title)
sys.exit(f"Not finished: {'; '.join(failed)}" if failed else 0)
