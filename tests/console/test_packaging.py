import subprocess
import sys
from zipfile import ZipFile

from tests.programs import ROOT


def test_the_wheel_has_every_template_and_static_file(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    source = ROOT / "operator"
    wanted = {
        path.relative_to(source).as_posix()
        for folder in ("templates", "static")
        for path in (source / "trainingclusters/console" / folder).iterdir()
    }
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"trainingclusters/console/static/console.css"} < wanted <= set(wheel.namelist())


def test_no_command_imports_the_console_before_it_needs_it():
    script = """if True:
        import sys
        from trainingclusters.cli.app import build_app
        build_app()
        print([name for name in sys.modules if name.startswith(("trainingclusters.console", "jinja2"))])
        print("trainingclusters.cli.commands.ui" in sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\nTrue\n"
