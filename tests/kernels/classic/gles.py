"""Runs a GLSL ES compute shader on Mesa, through EGL with no display."""

import ctypes
import ctypes.util
import os
import re
from contextlib import contextmanager

import numpy as np

from tests.support import require


def _multiply(gl, source, a, b, c):
    shader = gl.glCreateShader(gl.GL_COMPUTE_SHADER)
    gl.glShaderSource(shader, source)
    gl.glCompileShader(shader)
    assert gl.glGetShaderiv(shader, gl.GL_COMPILE_STATUS), gl.glGetShaderInfoLog(shader)
    program = gl.glCreateProgram()
    gl.glAttachShader(program, shader)
    gl.glLinkProgram(program)
    gl.glUseProgram(program)

    for binding, (buffer, matrix) in enumerate(zip(gl.glGenBuffers(3), (a, b, c), strict=True)):
        data = np.ascontiguousarray(matrix, np.float32)
        gl.glBindBufferBase(gl.GL_SHADER_STORAGE_BUFFER, binding, int(buffer))
        gl.glBufferData(gl.GL_SHADER_STORAGE_BUFFER, data.nbytes, data, gl.GL_DYNAMIC_READ)
    # As a reader would, take the dispatch from the shader's header.
    gl.glDispatchCompute(*map(int, re.search(r"glDispatchCompute\((.*)\)", source)[1].split(",")))
    gl.glMemoryBarrier(gl.GL_BUFFER_UPDATE_BARRIER_BIT)
    mapped = gl.glMapBufferRange(gl.GL_SHADER_STORAGE_BUFFER, 0, data.nbytes, gl.GL_MAP_READ_BIT)
    return np.frombuffer(ctypes.string_at(mapped, data.nbytes), np.float32).reshape(c.shape)


@contextmanager
def on_mesa():
    """Gives `multiply(source, a, b, c)`, which returns the new C."""
    require(
        ctypes.util.find_library("EGL_mesa") and ctypes.util.find_library("GLESv2"), "Mesa's EGL and GLES"
    )
    os.environ.update(PYOPENGL_PLATFORM="egl", EGL_PLATFORM="surfaceless")
    from OpenGL import EGL, GLES3

    display = EGL.eglGetDisplay(EGL.EGL_DEFAULT_DISPLAY)
    EGL.eglInitialize(display, None, None)
    EGL.eglBindAPI(EGL.EGL_OPENGL_ES_API)
    version = (EGL.EGL_CONTEXT_MAJOR_VERSION, 3, EGL.EGL_CONTEXT_MINOR_VERSION, 1, EGL.EGL_NONE)
    context = EGL.eglCreateContext(display, EGL.EGLConfig(), EGL.EGL_NO_CONTEXT, (EGL.EGLint * 5)(*version))
    EGL.eglMakeCurrent(display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, context)
    try:
        yield lambda *arguments: _multiply(GLES3, *arguments)
    finally:
        EGL.eglMakeCurrent(display, EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, EGL.EGL_NO_CONTEXT)
        EGL.eglTerminate(display)
